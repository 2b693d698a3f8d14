<?xml version="1.0" encoding="UTF-8"?>
<!-- For Fast DDS 3. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="mtrl_ros" is_default_profile="true">
    <rtps>
      <!-- No shared memory: a node that dies or freezes holding its locks would stall the driver. -->
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
      <!-- ROS matches types by name, and looking them up can crash a node as it meets its peers. -->
      <propertiesPolicy>
        <properties>
          <property><name>fastdds.type_propagation</name><value>registration_only</value></property>
        </properties>
      </propertiesPolicy>
    </rtps>
  </participant>
  <!-- A lost part of a request or an answer is noticed after 20 ms, and not 3 s. -->
  <data_writer profile_name="service">
    <times><heartbeat_period><sec>0</sec><nanosec>20000000</nanosec></heartbeat_period></times>
  </data_writer>
  <data_writer profile_name="client">
    <times><heartbeat_period><sec>0</sec><nanosec>20000000</nanosec></heartbeat_period></times>
  </data_writer>
</profiles>
